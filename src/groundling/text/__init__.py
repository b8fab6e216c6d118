"""Plain-text tools that any engine can use: words, sentences, the parts of a context, language."""
