"""Operations on whole arrays, as NumPy has them. An expression is a `Lazy` until its elements are needed."""
