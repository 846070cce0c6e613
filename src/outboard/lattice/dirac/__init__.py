"""The Wilson-clover operator on device fields."""
