"""Has a flaw patched, and proves the patch by replay. docs/repair.md describes it."""
