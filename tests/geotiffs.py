"""GeoTIFFs as GDAL writes them."""

import numpy as np
import rasterio

UTM = {"crs": rasterio.CRS.from_epsg(32633), "transform": rasterio.Affine(10, 0, 500000, 0, -10, 4000000)}


def geotiff(path, pixels, edit=None, **options):
    """Write pixels (H, W) or (H, W, C). ``edit`` gets the open dataset."""
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **UTM | options) as dataset:
        if edit:
            edit(dataset)
        dataset.write(bands)
    return path
