"""The methods put together in order, for the jobs and the Python API alike."""
