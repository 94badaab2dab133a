"""Finding images, the mask of each, and the split that they come with."""

from glcmnet.data.layouts.finding import find_labelled_images
from glcmnet.data.layouts.inputs import find_images
from glcmnet.data.layouts.listing import LabelledImage, Listing
from glcmnet.data.layouts.lists import apply_split_file
from glcmnet.data.layouts.names import SPLITS

__all__ = ["SPLITS", "LabelledImage", "Listing", "apply_split_file", "find_images", "find_labelled_images"]
