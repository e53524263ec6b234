package ingest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

const second = change.Micros(1e6)

var lastEpoch struct {
	sync.Mutex
	number uint64
}

// newEpoch gives no two sources the same epoch, since abandoning one names only that.
func newEpoch(after uint64) uint64 {
	lastEpoch.Lock()
	defer lastEpoch.Unlock()
	lastEpoch.number = max(uint64(time.Now().UnixMilli()), after+1, lastEpoch.number+1)
	return lastEpoch.number
}

// begin opens an epoch: the first, or one in place of an abandoned one.
func (st *stream) begin(abandoned *tidemarkv1.Checkpoint) error {
	st.epoch = newEpoch(abandoned.GetEpoch())
	if err := st.passUnlogged(); err != nil {
		return err
	}
	files, end, err := st.logs.index()
	switch start := st.source.cfg.Start; {
	case err != nil:
		return err
	case abandoned != nil:
		err = st.beginLatest(end)
		st.gap = &gap{st.since, fmt.Sprintf("epoch %d was abandoned after gsn %d, at %s:%d; the changes from there to here were not captured",
			abandoned.GetEpoch(), abandoned.GetGsn(), abandoned.GetLog().GetFile(), abandoned.GetLog().GetOffset())}
		return err
	case start.Earliest && len(st.logs.copies) > 0:
		return st.beginAt(st.logs.copies[0].start())
	case start.Earliest:
		return st.beginAt(startOf(files[0].Name))
	case start.Position.File != "":
		return st.beginAtPosition(start.Position, files, end)
	case start.Canal != "":
		return st.beginAtCanal(start.Canal, files, end)
	case start.After != nil:
		return st.beginAfter(start.After, files, end)
	case start.Time != 0:
		return st.beginAtTime(start.Time, files, end)
	default:
		return st.beginLatest(end)
	}
}

// beginAt reads the file from its start. The GTID set that the server reports
// can trail its log, and the checkpoint needs the last transaction's digest.
func (st *stream) beginAt(place binlog.Place) error {
	st.latestCommit = 0
	start := place
	start.Offset = binlog.FirstOffset
	err := st.seek(start, place.Offset)
	st.since = st.latestCommit + 1
	if st.latestCommit == 0 {
		st.since = change.Micros(st.done.place.Created)*second + second
	}
	return err
}

func (st *stream) beginLatest(end mysql.Position) error {
	// The clock comes after the end, so that what committed later lies after it.
	since, err := st.source.server.Clock()
	if err != nil {
		return err
	}
	if err := st.beginAt(binlog.Place{Position: end}); isUnreadable(err) {
		return run.Stopf("%s. To begin after that, run FLUSH BINARY LOGS in MySQL and start again with the same settings", err.Error())
	} else if err != nil {
		return err
	}
	st.since = since
	// Later DDL can be followed from here, but not all of it can be undone.
	return st.tables.fill(st.done.place, st.ahead)
}

func (st *stream) beginAtPosition(at mysql.Position, files []mysql.File, end mysql.Position) error {
	place := binlog.Place{Position: at}
	listed := slices.IndexFunc(files, func(f mysql.File) bool { return f.Name == at.File })
	copied := slices.IndexFunc(st.logs.copies, func(h FileHead) bool { return h.Name == at.File })
	switch {
	case listed >= 0 && at.Offset > sizeOf(files[listed], end):
		return run.Stopf("start is %s, and that file ends at %d", at, sizeOf(files[listed], end))
	case listed < 0 && copied < 0:
		return run.Stopf("start is %s, and the server's files are %s to %s: choose one of those, or give a copy with --archive", at, files[0].Name, end.File)
	case listed < 0:
		place.Created = st.logs.copies[copied].Created
	}
	if err := st.beginAt(place); err != nil {
		return err
	}
	if inside := st.done.lastOffset; inside != 0 && inside < at.Offset && at.Offset < st.done.place.Offset {
		return run.Stopf("start is %s, which is inside a transaction: give %d to begin with it, or %d to begin after it", at, inside, st.done.place.Offset)
	}
	return nil
}

func (st *stream) beginAfter(unwanted *binlog.GTIDSet, files []mysql.File, end mysql.Position) error {
	executed, err := executedOn(st.source.server)
	if err != nil {
		return err
	}
	if !executed.ContainsUpTo(unwanted) {
		return run.Stopf("start names the GTIDs %s, and the server has only %q: check the set, or wait for the server to catch up", unwanted, executed)
	}
	var previous *binlog.GTIDSet
	i, err := st.logs.lastFile(files, end, func(h head) bool {
		early := unwanted.ContainsUpTo(h.previous)
		if early {
			previous = h.previous
		}
		return early
	})
	if err != nil {
		return err
	}
	if i < 0 || !unwanted.Contains(st.ahead) {
		return run.Stopf("start is %s, and the server has purged transactions that are not in that set: add its gtid_purged to the set, or use --start earliest", unwanted)
	}
	// A set with holes leaves some to be passed over later.
	var first binlog.GTID
	previous.Union(st.ahead)
	_, err = st.logs.find(startOf(files[i].Name), end, func(c *binlog.Commit) bool {
		previous.Add(c.GTID)
		if has := unwanted.HasUpTo(c.GTID); has && !first.Anonymous() {
			st.unwanted.Add(c.GTID)
		} else if !has && first.Anonymous() {
			first = c.GTID
		}
		return !first.Anonymous() && previous.ContainsUpTo(unwanted)
	})
	if err != nil {
		return err
	}
	place, err := st.logs.find(startOf(files[i].Name), end, func(c *binlog.Commit) bool { return !first.Anonymous() && c.GTID == first })
	if err != nil {
		return err
	}
	return st.beginAt(place)
}

func (st *stream) beginAtTime(at change.Micros, files []mysql.File, end mysql.Position) error {
	now, err := st.source.server.Clock()
	if err != nil {
		return err
	}
	if at > now {
		return run.Stopf("start is %s, and the server's clock has only reached %s", spell(at), spell(now))
	}
	oldest, err := st.logs.head(files[0].Name, end)
	if err != nil {
		return err
	}
	if created := change.Micros(oldest.created) * second; at < created {
		return run.Stopf("start is %s, and the server's oldest log begins at %s: choose a later time, or --start earliest", spell(at), spell(created))
	}
	// Whatever committed before now lies before this end.
	if files, end, err = st.logs.index(); err != nil {
		return err
	}
	place, err := st.firstSince(at, files, end)
	if err == nil {
		err = st.beginAt(place)
	}
	st.since = at
	return err
}

// firstSince returns where the first transaction committed at or after an instant begins.
func (st *stream) firstSince(at change.Micros, files []mysql.File, end mysql.Position) (binlog.Place, error) {
	since := func(c *binlog.Commit) bool { return latest(c) >= at }
	// A file's creation and, on MariaDB, its first transaction can each bear the
	// time at which a long statement began.
	i, err := st.logs.lastFile(files, end, func(h head) bool {
		if change.Micros(h.created)*second >= at {
			return false
		}
		early := false
		_, err := st.logs.find(startOf(h.file), end, func(c *binlog.Commit) bool {
			early = !since(c)
			return true
		})
		return early || refusesGTIDMode(err)
	})
	if err != nil {
		return binlog.Place{}, err
	}
	// The file before serves as a margin where both do.
	if st.dialect.MariaDB {
		i--
	}
	return st.logs.find(startOf(files[max(i, 0)].Name), end, since)
}

// latest returns the last instant at which a transaction may have committed.
func latest(c *binlog.Commit) change.Micros {
	if c.Coarse {
		return c.Original + second - 1
	}
	return c.Original
}

func spell(at change.Micros) string { return at.Time().Format(time.RFC3339Nano) }
