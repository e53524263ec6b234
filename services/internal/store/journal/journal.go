// Package journal keeps what quality has found in ClickHouse, so that it restarts
// quickly and its replicas agree.
package journal

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// Journal is safe to share. Its tables come with history's migrations.
type Journal struct {
	cfg  clickhouse.Config
	conn clickhouse.Conn
}

// Open connects.
func Open(ctx context.Context, cfg clickhouse.Config) (*Journal, error) {
	conn, err := clickhouse.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Journal{cfg, conn}, nil
}

// Close ends the connections.
func (j *Journal) Close() { _ = j.conn.Close() }

func (j *Journal) insert(ctx context.Context, table, columns string, rows ...[]any) error {
	if err := clickhouse.Insert(ctx, j.conn, j.cfg.Table(table), columns, rows); err != nil {
		return fmt.Errorf("insert into %s: %w", table, err)
	}
	return nil
}

func (j *Journal) each(ctx context.Context, columns, table, rest string, targets []any, visit func() error, args ...any) error {
	if err := clickhouse.Each(ctx, j.conn, targets, visit, "SELECT "+columns+" FROM "+j.cfg.Table(table)+" "+rest, args...); err != nil {
		return fmt.Errorf("read %s: %w", table, err)
	}
	return nil
}

// one fills message from the row that a query gives, if it gives one.
func (j *Journal) one(ctx context.Context, message proto.Message, table, rest string, args ...any) (found bool, err error) {
	var stored string
	err = j.each(ctx, "message", table, rest+" LIMIT 1", []any{&stored}, func() error {
		found = true
		return proto.Unmarshal([]byte(stored), message)
	}, args...)
	return found, err
}

// Sources returns the sources that have been followed.
func (j *Journal) Sources(ctx context.Context) (names []string, err error) {
	var name string
	err = j.each(ctx, "DISTINCT source", "quality_progress", "", []any{&name}, func() error {
		names = append(names, name)
		return nil
	})
	return names, err
}

// Progress returns the furthest that any replica has saved, which may be empty.
func (j *Journal) Progress(ctx context.Context, source, stage string) (*tidemarkv1.Progress, error) {
	progress := new(tidemarkv1.Progress)
	_, err := j.one(ctx, progress, "quality_progress", "WHERE source = ? AND stage = ? ORDER BY published DESC", source, stage)
	return progress, err
}

// SaveProgress stores progress. Whatever was found before it must be stored first.
func (j *Journal) SaveProgress(ctx context.Context, source, stage string, progress *tidemarkv1.Progress) error {
	message, err := proto.Marshal(progress)
	if err != nil {
		return err
	}
	return j.insert(ctx, "quality_progress", "source, stage, published, watermark, message",
		[]any{source, stage, progress.GetPublished(), time.UnixMicro(progress.GetCheckpoint().GetWatermark()), string(message)})
}

// SaveSpan stores a span, to be checked again for as long as keep.
func (j *Journal) SaveSpan(ctx context.Context, span *tidemarkv1.Span, keep time.Duration) error {
	message, err := proto.Marshal(span)
	if err != nil {
		return err
	}
	e, cp := span.GetEntry(), span.GetEntry().GetCheckpoint()
	published := time.UnixMicro(e.GetPublished())
	return j.insert(ctx, "quality_spans", "source, epoch, last_gsn, first_gsn, last_time, published, expires, message",
		[]any{e.GetSource(), cp.GetEpoch(), cp.GetGsn(), e.GetFirstGsn(), cp.GetTime(), published, time.Now().Add(keep), string(message)})
}

// Span returns the span with exactly this range, or nil.
func (j *Journal) Span(ctx context.Context, r history.Range) (*tidemarkv1.Span, error) {
	return j.span(ctx, "=", r)
}

// SpanAfter returns the span that follows a range, or nil after the last.
func (j *Journal) SpanAfter(ctx context.Context, r history.Range) (*tidemarkv1.Span, error) {
	return j.span(ctx, ">", r)
}

func (j *Journal) span(ctx context.Context, comparison string, r history.Range) (*tidemarkv1.Span, error) {
	const key = "source, epoch, last_gsn, first_gsn"
	span := new(tidemarkv1.Span)
	found, err := j.one(ctx, span, "quality_spans",
		"WHERE source >= ? AND ("+key+") "+comparison+" (?, ?, ?, ?) AND expires > now() AND message != '' ORDER BY "+key, r.Source, r.Source, r.Epoch, r.Last, r.First)
	if !found {
		return nil, err
	}
	return span, err
}

// AnySpan returns the range of a span chosen at random, or the zero range.
func (j *Journal) AnySpan(ctx context.Context) (r history.Range, err error) {
	err = j.each(ctx, "source, epoch, last_gsn, first_gsn", "quality_spans", "WHERE expires > now() ORDER BY rand() LIMIT 1",
		[]any{&r.Source, &r.Epoch, &r.Last, &r.First}, func() error { return nil })
	return r, err
}

// LastTimes returns, by source, the time of the last change published by then.
func (j *Journal) LastTimes(ctx context.Context, publishedBy time.Time) (map[string]change.Micros, error) {
	times := map[string]change.Micros{}
	var source string
	var last int64
	return times, j.each(ctx, "source, max(last_time)", "quality_spans", "WHERE toUnixTimestamp(published) <= ? GROUP BY source", []any{&source, &last}, func() error {
		times[source] = change.Micros(last)
		return nil
	}, publishedBy.Unix())
}
