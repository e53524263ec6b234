package flashback

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// ClickHouse sorts a page at a time, which is made of whole buckets of gsns.
const (
	bucketGSNs = 1 << 10
	pageRows   = 128 << 10
	pageBytes  = 64 << 20
	// blockBytes is about how much of a page is in memory here.
	blockBytes = 4 << 20
)

type page struct{ epoch, first, last, rows, bytes uint64 }

// Write writes one of the plan's scripts. After an error, what was written must not be used.
func (p *Plan) Write(ctx context.Context, script *Script, out io.Writer) error {
	chosen := p.history.from + p.chosen + " AND source = " + clickhouse.Quote(script.Source)
	pages, err := p.pages(ctx, chosen)
	if err != nil {
		return err
	}
	client, err := clickhouse.DialBulk(ctx, p.history.cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	order := "DESC"
	if p.Redo {
		order = "ASC"
	} else {
		slices.Reverse(pages)
	}
	w := &scriptWriter{plan: p, script: script, out: out}
	w.begin()
	r := &reader{writer: w, change: change.Change{ID: change.ID{Source: script.Source}}}
	for _, page := range pages {
		r.change.Epoch = page.epoch
		err := r.read(ctx, client, fmt.Sprintf("%s AND epoch = %d AND gsn BETWEEN %d AND %d ORDER BY gsn %s SETTINGS max_block_size = %d",
			chosen, page.epoch, page.first, page.last, order, 1+min(8<<10, blockBytes*page.rows/max(page.bytes, 1))))
		if err != nil {
			return err
		}
	}
	if want := script.changes(); r.changes != want {
		return fmt.Errorf("history had %d of the changes and now has %d, as they are expiring or being repaired; try again", want, r.changes)
	}
	return w.end()
}

func (s *Script) changes() (count uint64) {
	for _, shard := range s.Shards {
		count += shard.Inserts + shard.Updates + shard.Deletes
	}
	return count
}

func (p *Plan) pages(ctx context.Context, chosen string) (pages []page, err error) {
	var bucket page
	err = p.history.each(ctx, fmt.Sprintf("SELECT epoch, min(gsn), max(gsn), count(), sum(bytes)%s GROUP BY epoch, intDiv(gsn, %d) ORDER BY 1, 2", chosen, bucketGSNs), func() error {
		if n := len(pages) - 1; n >= 0 && pages[n].epoch == bucket.epoch && pages[n].rows < pageRows && pages[n].bytes < pageBytes {
			pages[n].last, pages[n].rows, pages[n].bytes = bucket.last, pages[n].rows+bucket.rows, pages[n].bytes+bucket.bytes
		} else {
			pages = append(pages, bucket)
		}
		return nil
	}, &bucket.epoch, &bucket.first, &bucket.last, &bucket.rows, &bucket.bytes)
	return pages, err
}

// reader hands history's rows to a writer.
type reader struct {
	writer *scriptWriter
	change change.Change
	// changes counts a key change once.
	changes uint64

	gsn, uow, version    proto.ColUInt64
	op                   proto.ColInt8
	keyChange            proto.ColBool
	before, after, exact proto.ColStr
}

func (r *reader) read(ctx context.Context, client *ch.Client, from string) error {
	var refusal error
	err := client.Do(ctx, ch.Query{
		Body: "SELECT gsn, uow, table_version, toInt8(op) AS kind, key_change, before, after, exact" + from,
		Result: proto.Results{
			{Data: &r.gsn}, {Data: &r.uow}, {Data: &r.version}, {Data: &r.op}, {Data: &r.keyChange}, {Data: &r.before}, {Data: &r.after}, {Data: &r.exact},
		},
		OnResult: func(context.Context, proto.Block) error {
			for i := 0; i < len(r.gsn) && refusal == nil; i++ {
				refusal = r.row(i)
			}
			return refusal
		},
	})
	if err != nil && refusal == nil {
		return fmt.Errorf("read history: %w", err)
	}
	return refusal
}

func (r *reader) row(i int) error {
	c, t := &r.change, r.writer.script.tables[change.Version(r.version[i])]
	if c.GSN, c.UOW, c.Op, c.KeyChange = r.gsn[i], r.uow[i], change.Op(r.op[i]), r.keyChange[i]; t == nil {
		return fmt.Errorf("the change %s reached history only just now; try again", c.ID)
	}
	if c.Table = t.Table; !c.KeyChange || c.Op == change.Delete {
		r.changes++
	}
	if err := format.ReadImages(c, &change.Images{Before: r.before.RowBytes(i), After: r.after.RowBytes(i), Exact: r.exact.RowBytes(i)}); err != nil {
		return err
	}
	return r.writer.change(c)
}
