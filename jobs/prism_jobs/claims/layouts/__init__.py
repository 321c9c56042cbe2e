"""A layout is a module with three names.

`NAME` is what `prism claims` calls it. `TELLING_COLUMNS` are header names that show a file to be in it.
`convert(db, files)` inserts into `lines` and `members`, which `prism_jobs.claims.intake` defines, and returns
the files that it read.
"""

from prism_jobs.claims.layouts import desynpuf, native, tuva

# Native is last, since other layouts use some of its names too.
LAYOUTS = (desynpuf, tuva, native)
