"""A layout is a module with three names.

`NAME` is what `prism claims` calls it. `TELLING_COLUMNS` are header names that show a file to be in it.
`convert(db, files)` inserts into `lines` and `members`, which `prism_jobs.claims.intake` defines.
"""

from prism_jobs.claims.layouts import desynpuf, native, tuva

# The first with a telling column wins. Native is last: other layouts use some of its names too.
LAYOUTS = (desynpuf, tuva, native)
