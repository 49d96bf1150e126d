"""Every command, and searches of awkward surveys, at a usual size and at ten times that.

python -m benchmarks.commands [--only search tiny-files] [--through cli python flows] [--sizes 1 10]

Each is timed once, as a process. Unless --through is given, Python and the flows get the first size
alone. The commands that train are cut down to a small part of their usual work.
"""
