import click

import vslot
from vslot.cli.command import Command, Option, format_examples, print_summary
from vslot.progress import format_count


@click.command(
    "cache",
    cls=Command,
    params=[Option("--clear", is_flag=True, help="Delete every cached feature.")],
    epilog=format_examples("vslot cache", "vslot cache --clear"),
)
def command(clear: bool) -> None:
    """Show or clear the feature cache.

    VSLOT_CACHE sets its directory, and VSLOT_CACHE_GB its size limit.
    """
    cache = vslot.FeatureCache()
    entry_count, size_bytes = cache.usage()
    usage = f"{format_count(entry_count, 'frame')}, {size_bytes / 1e6:,.1f} MB"
    if clear:
        cache.clear()
        print_summary(f"Removed {usage} from {cache.folder}", [])
    else:
        print_summary(f"{cache.folder}: {usage} (the cap is {cache.cap / 1e9:g} GB)", [])
