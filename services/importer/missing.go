package importer

import (
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// warnOfMissing warns if the log had more between the file before and this one.
func (f *file) warnOfMissing(before *file) {
	if !f.Previous.Empty() && (before.Empty || !before.First.GTID.Anonymous()) && (f.Empty || !f.First.GTID.Anonymous()) {
		f.warnOfMissingGTIDs(before)
	} else if f.ServerID == before.ServerID && f.Number() != before.Number()+1 && skipsFiles(before, f) {
		f.warn("files seem to be missing between %s and this one", before.Path)
	}
}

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

// skipsFiles judges two files whose numbers are not consecutive. Their names
// may not be the server's, so it reads what the first says of its successor.
func skipsFiles(before, after *file) bool {
	log, err := binlog.OpenFile(before.Path)
	if err != nil {
		return false
	}
	defer log.Close()
	for e := new(binlog.Event); log.Next(e) == nil; {
		if e.Type == binlog.RotateEvent {
			next := ingest.FileHead{Name: binlog.NextFile(e)}
			namesHold := next.Number() == before.Number()+1
			return next.Name != after.Name && (namesHold && after.Number() > next.Number() || after.Created > e.Timestamp+1)
		}
	}
	return after.Number() > before.Number()
}
