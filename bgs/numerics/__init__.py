"""Array building blocks: pictures, colour, morphology, blocked linear algebra."""
