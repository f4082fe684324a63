"""From the bytes of a file to the records of `cudabloat.model`. The way in is `scan`."""
