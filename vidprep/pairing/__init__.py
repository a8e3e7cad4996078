"""This package pairs outputs with their sources, for `verify`, `bench` and `report`."""
