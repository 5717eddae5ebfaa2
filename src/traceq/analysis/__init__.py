"""From the files of a run to its engines, with their steps classified and attributed."""
