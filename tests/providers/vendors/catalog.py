"""Every stand-in in this package, by the name of its preset."""

import pkgutil
from importlib import import_module

from tests.providers import vendors
from tests.providers.vendors.base import Vendor


def _stand_ins():
    for module in pkgutil.iter_modules(vendors.__path__, f"{vendors.__name__}."):
        for value in list(vars(import_module(module.name)).values()):
            # A subclass that only inherits its preset's name is a variant, which its own tests use.
            if isinstance(value, type) and issubclass(value, Vendor) and vars(value).get("preset"):
                yield value


VENDORS = {vendor.preset: vendor for vendor in _stand_ins()}
