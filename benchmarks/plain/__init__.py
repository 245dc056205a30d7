"""The alternatives that facetasks is timed beside, written as most people would write them."""
