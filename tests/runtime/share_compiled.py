"""A program: one Ray process hands bytes to another through a job's compile cache, which then dies."""

import sys
from dataclasses import replace

from facetasks.runtime.launch import plan_job
from facetasks.runtime.ray.session import ray_session
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space

if __name__ == "__main__":
    space = load_space("demo", [*sys.argv[1:], "resources.compile=true"])
    with ray_session(space.run) as session:
        import ray

        job = plan_job(Setup(space, [space.base]), replace(session, local=False), 1)

        @ray.remote(max_calls=1)
        def exchange(job, own):
            found = job.compile_cache.get("architecture")
            job.compile_cache.put("architecture", own)
            return found

        print(*(ray.get(exchange.remote(job, own)) for own in (b"first", b"second")))
        ray.kill(job.compile_cache._actor)
        print(ray.get(exchange.remote(job, b"third")))
