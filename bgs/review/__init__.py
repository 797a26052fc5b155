"""Reading results: queries, exports and the review page."""
