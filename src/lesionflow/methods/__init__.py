"""The steps that recipes are made of. They work on arrays and know nothing of studies."""
