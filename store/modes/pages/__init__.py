"""The pages of modes `tiered` and `semantic`.

A FID's hash picks one page, like a set of a processor's cache. A page is a single record, so whatever happens to a FID
happens in one commit, in one shard. It has a few wide entries for its hottest FIDs, and many narrow ones:

    wide entry     holds the whole FID, and all `dim` weights
    narrow entry   holds an 11-bit tag of the FID, and only its first weights; the others keep their initial values

After its stamp, a page is an array of halfwords (uint16). Entries are numbered from 0, the wide ones first.

    | hits | cursor | descriptors, one per entry | FIDs of the wide entries | wide entries | narrow entries |

    hits         the page's hits since its hit counts were last halved
    cursor       the narrow entry at which the next search for a victim starts
    descriptor   | tag (11 bits) | hit count (5 bits) |; the entry is free if the count is 0
    entry        | semantic code, if the mode keeps one | weights | optimizer state |

`entries.py` reads and writes one entry. `lookup.py` reads vectors, `admission.py` decides which FID gets which entry,
and `update.py` copies pages and takes entries to the optimizer and back.
"""
