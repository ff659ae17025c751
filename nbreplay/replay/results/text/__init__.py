"""Results as people read them: words, tables, frames and charts."""
