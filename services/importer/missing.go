package importer

import "github.com/tidemark-cdc/tidemark/services/internal/source/binlog"

// warnOfMissing warns if the log had more between the file before and this one.
func (f *file) warnOfMissing(before *file) {
	switch {
	case !f.Previous.Empty() && before.usesGTIDs() && f.usesGTIDs():
		f.warnOfMissingGTIDs(before)
	case f.ServerID != before.ServerID:
	case f.Number() > before.Number()+1:
		f.warn("files are missing between %s and this one, which its server called %s", before.Path, f.Name)
	case f.Number() <= before.Number():
		f.warn("files may be missing between %s and this one, as the numbers go back", before.Path)
	case before.InUse:
		f.warn("changes may be missing between %s and this one, as that was copied before its server had closed it", before.Path)
	}
}

func (f *file) usesGTIDs() bool { return f.Empty || !f.First.GTID.Anonymous() }

func (f *file) warnOfMissingGTIDs(before *file) {
	read, err := binlog.ParseGTIDSet(before.record.GTIDs)
	if err != nil {
		return
	}
	read.Union(before.Previous)
	// Files of unrelated servers, or from either side of a reset, say nothing of each other.
	if !f.Previous.Contains(read) || read.Empty() && f.ServerID != before.ServerID {
		return
	}
	missing := f.Previous.Clone()
	if missing.Subtract(read); !missing.Empty() {
		f.warn("files are missing between %s and this one, with the GTIDs %s", before.Path, missing)
	}
}
