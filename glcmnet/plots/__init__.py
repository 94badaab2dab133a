"""Every picture that glcmnet draws."""
