"""CHECK: find what is demonstrably wrong with a reply or a draft, and leave everything else alone."""
