"""Takes healthy runs, in any dialect, and makes faulty and harmless variants of them.

It works on steps, after the dialects, and is seeded. `benchmarks/planted.py` runs it on any trace files.
"""
