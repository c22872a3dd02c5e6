"""Full-reference video quality: PSNR, SSIM, MS-SSIM, both VQMs and VMAF, on files and on arrays."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
