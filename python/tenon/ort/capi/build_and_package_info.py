"""Apps look here for a `cuda_version`, which a build for the CPU lacks."""

from .._alias import NAME, VERSION

package_name = NAME
__version__ = VERSION
