"""The replay audit: does the rest of a reference still win from a matched turn?"""
