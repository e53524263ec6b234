package verify

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	// Small shards share their waits for the mirror. A round takes no more of them once
	// it has this many, or this many rows, since a longer one has more changes to go through.
	roundShards = 256
	roundRows   = 1 << 20

	chunkRows = 256
	minChunks = 64
	maxChunks = 1 << 16
)

var (
	errAltered = errors.New("the table kept being altered while it was compared")
	errExpired = errors.New("the mirror's changelog expires in less time than a comparison takes: keep it for longer")
)

// round compares some shards of a source at once.
type round struct {
	*source
	comparisons []*comparison
	// before is where the mirrors stood before MySQL was read.
	before *standing
	// A record's shard is its place in comparisons.
	records, differences spill
}

// comparison is a job's part in a round.
type comparison struct {
	job   *job
	index int
	found Shard

	// At most one of these says why there is no verdict. stalled is any reason that will last.
	stalled  string
	unfilled bool
	spoilt   error

	table  mirror.Table
	shard  mirror.Shard
	listed bool
	// described is nil if MySQL lacks the table. With sums, it has been read.
	described *snapshot.Table
	// guard gives its rows the columns that are compared, as capture publishes them.
	guard *protect.Guard
	sums  []mirror.Checksum
	// unequal marks the chunks whose checksums differ.
	unequal []bool
}

func (c *comparison) open() bool { return c.stalled == "" && !c.unfilled && c.spoilt == nil }

func (c *comparison) keyed() bool { return len(c.described.Key) > 0 }

func (c *comparison) differ(format string, args ...any) {
	c.found.Verdict, c.found.Reason = Different, fmt.Sprintf(format, args...)
}

func newRound(s *source) *round {
	return &round{source: s, records: spill{limit: spillBuffer}, differences: spill{limit: spillBuffer}}
}

func (r *round) close() {
	r.records.close()
	r.differences.close()
}

// compare takes some of the jobs, and returns the rest.
func (r *round) compare(ctx context.Context, jobs []*job) (rest []*job, err error) {
	if r.before, err = r.catchUp(ctx, jobs); err != nil {
		return nil, err
	}
	var read []*job
	var rows uint64
	for _, j := range jobs {
		c := &comparison{job: j, index: len(r.comparisons), found: Shard{Table: j.Table, Source: j.Source, Name: j.Name}}
		c.table, c.shard, c.listed = r.before.shard(j)
		if c.stalled, c.unfilled = r.before.stall(j.Table, r.Wait), r.before.unfilled(j); c.open() {
			if len(read) == roundShards || rows >= roundRows {
				rest = append(rest, j)
				continue
			}
			if c.spoilt = r.readSource(ctx, c, len(read) == 0); c.spoilt != nil {
				r.disconnect()
			}
			j.patient, read, rows = false, append(read, j), rows+c.found.Rows
		}
		r.comparisons = append(r.comparisons, c)
	}
	if len(read) == 0 {
		return rest, nil
	}
	after, err := r.catchUp(ctx, read)
	if err != nil {
		return nil, err
	}
	r.each(func(c *comparison) error {
		if c.stalled = after.stall(c.job.Table, r.Wait); c.stalled != "" {
			return nil
		}
		return r.readMirror(ctx, c)
	})
	if err := r.judge(); err != nil {
		return nil, err
	}
	if err := r.explain(ctx); err != nil {
		return nil, err
	}
	return rest, r.confirm(ctx)
}

// each has work done for the comparisons that are still open. Its failure spoils one.
func (r *round) each(work func(*comparison) error) {
	for _, c := range r.comparisons {
		if c.open() {
			c.spoilt = work(c)
		}
	}
}

// readSource sums up MySQL's rows, unless the shards differ in more than their rows.
func (r *round) readSource(ctx context.Context, c *comparison, first bool) (err error) {
	// A transaction can reach the mirror before SELECT sees it.
	if first || r.server == nil {
		if err = r.connect(ctx); err == nil {
			err = r.reader.AwaitVisible(ctx)
		}
		if err != nil {
			return err
		}
	}
	c.described, err = r.reader.Describe(c.job.Name, c.job.Table)
	switch gone := errors.Is(err, snapshot.ErrNoTable) || c.job.Name.Table == ""; {
	case gone && c.listed:
		c.described = nil
		c.differ("MySQL has no such table, or the account cannot see it; if it was dropped without logging, run DROP TABLE IF EXISTS for it")
		return nil
	case gone:
		c.described = nil
		return nil
	case err != nil:
		return err
	case !c.listed:
		c.differ("the mirror lacks this table")
		return nil
	}
	if c.stalled = c.protect(r.cfg.Columns.Key); c.stalled != "" {
		return nil
	}
	if mismatches := c.shard.Mismatches(&c.guard.Table.Definition); mismatches != nil {
		c.differ("%s", strings.Join(mismatches, "; "))
		return nil
	}
	c.shard.Definition = &c.guard.Table.Definition // for its order of columns
	c.sums = make([]mirror.Checksum, min(max(1<<bits.Len64(c.described.EstimatedRows/chunkRows), minChunks), maxChunks))
	var hasher mirror.Hasher
	return r.scan(ctx, c, func(key []byte, row *change.Row) error {
		rec := record{kind: inSource, shard: c.index, key: key, hash: hasher.Hash(key, row)}
		c.sums[rec.keyHash()%uint64(len(c.sums))].Add(rec.hash)
		c.found.Rows++
		return r.records.add(rec)
	})
}

// readMirror fetches the hashes of the rows and the changes in the chunks that differ.
func (r *round) readMirror(ctx context.Context, c *comparison) error {
	if c.sums == nil {
		return r.findUnlisted(ctx, c)
	}
	r.tell(Progress{Doing: "comparing checksums"})
	sums, err := r.store.Checksums(ctx, c.table, c.shard, len(c.sums))
	if c.found.Verdict = Equal; err != nil || slices.Equal(sums, c.sums) {
		return err
	}
	c.unequal = make([]bool, len(sums))
	for i := range sums {
		c.unequal[i] = sums[i] != c.sums[i]
	}
	since := c.table.Sources[c.job.Source]
	return r.store.Hashes(ctx, c.table, c.shard, c.unequal, since, func(h *mirror.Hashed) error {
		kind := [...]recordKind{removed, inMirror, added}[h.Sign+1]
		return r.records.add(record{kind: kind, shard: c.index, key: []byte(h.Key), hash: h.Hash, gsn: h.GSN})
	})
}

// findUnlisted looks for rows under a name that neither MySQL nor the mirror's own list has.
func (r *round) findUnlisted(ctx context.Context, c *comparison) error {
	if c.found.Verdict != "" {
		return nil
	}
	unlisted, err := r.store.Unlisted(ctx, c.table)
	if slices.ContainsFunc(unlisted, func(s mirror.Shard) bool { return s.Name == c.job.Name }) {
		c.differ("the mirror has rows that belong to none of its shards")
	}
	return err
}

// judge counts and lists the rows that differ for another reason than lag.
func (r *round) judge() error {
	if !slices.ContainsFunc(r.comparisons, func(c *comparison) bool { return c.unequal != nil }) {
		return nil
	}
	wanted := func(rec record) bool {
		c := r.comparisons[rec.shard]
		return c.unequal != nil && c.open() && c.unequal[rec.keyHash()%uint64(len(c.unequal))]
	}
	return eachUnequal(&r.records, judgedAtOnce, wanted, func(t *tally, key string, hash uint64) error {
		c := r.comparisons[t.shard]
		kind, rows := t.judge(c.keyed())
		switch kind {
		case lagged:
			c.found.Lagging++
			return nil
		case MissingRow:
			c.found.Missing += rows
		case ExtraRow:
			c.found.Extra += rows
		case DifferentRow:
			c.found.Different += rows
		}
		if c.found.Verdict = Different; len(c.found.Keys) < r.MaxKeys {
			d := Difference{Kind: kind, Key: key, hash: hash}
			if !c.keyed() {
				d.Copies = rows
			}
			c.found.Keys = append(c.found.Keys, d)
		}
		if !r.Repair || !c.keyed() {
			return nil
		}
		mend := record{kind: toReread, shard: t.shard, key: []byte(key)}
		if t.inSource == 0 {
			mend.kind = toDelete
		}
		return r.differences.add(mend)
	})
}

// confirm takes back a difference that DDL, a snapshot or expiry since the start may account for.
func (r *round) confirm(ctx context.Context) error {
	overview, err := r.store.Overview(ctx)
	if err != nil {
		return err
	}
	now, altered := &standing{Overview: overview}, map[change.Name]bool{}
	r.each(func(c *comparison) error {
		if c.found.Verdict != Different {
			return nil
		}
		table, since := now.table(c.job.Table), c.table.Sources[c.job.Source]
		if _, asked := altered[table.Name]; !asked {
			found, err := r.store.AlteredSince(ctx, table.Name, c.table.Sources)
			if err != nil {
				return err
			}
			altered[table.Name] = found
		}
		switch {
		case altered[table.Name] || table.Shape != c.table.Shape || table.Sources[c.job.Source].Epoch != since.Epoch:
			return errAltered
		case table.ChangesFrom > since.Watermark && table.ChangesFrom > c.table.ChangesFrom:
			return errExpired
		}
		c.table, c.unfilled = table, now.unfilled(c.job)
		return nil
	})
	return ctx.Err()
}
