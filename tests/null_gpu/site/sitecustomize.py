"""The null GPU has no cuDNN, so switch it off in every process that imports torch."""

import importlib.util
import sys


class WithoutCudnn:
    def find_spec(self, name, path, target=None):
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)  # this may be only a search, with the import still to come
        execute = spec.loader.exec_module

        def execute_and_switch_off(torch):
            execute(torch)
            torch.backends.cudnn.enabled = False

        spec.loader.exec_module = execute_and_switch_off
        return spec


sys.meta_path.insert(0, WithoutCudnn())
