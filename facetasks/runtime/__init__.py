"""Ray and MLflow: the only package that imports them."""
