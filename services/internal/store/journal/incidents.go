package journal

import (
	"context"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// SaveIncidents stores new incidents and new states of old ones.
func (j *Journal) SaveIncidents(ctx context.Context, incidents []*tidemarkv1.Incident) error {
	rows := make([][]any, len(incidents))
	for i, incident := range incidents {
		message, err := proto.Marshal(incident)
		if err != nil {
			return err
		}
		rows[i] = []any{incident.GetId(), incident.GetLastGsn(), incident.GetUpdated().AsTime().UnixMicro(), incident.GetState(), string(message)}
	}
	return j.insert(ctx, "quality_incidents", "id, last_gsn, updated, state, message", rows...)
}

// Incidents visits those stored after a reading of ClickHouse's clock, and returns
// the reading to pass next time. An incident can come more than once.
func (j *Journal) Incidents(ctx context.Context, after change.Micros, visit func(*tidemarkv1.Incident)) (next change.Micros, err error) {
	return j.news(ctx, "quality_incidents", "id", "(last_gsn, updated)", after, func(message []byte) error {
		incident := new(tidemarkv1.Incident)
		if err := proto.Unmarshal(message, incident); err != nil {
			return err
		}
		visit(incident)
		return nil
	})
}

// news visits the highest version of each key that was stored after a time.
func (j *Journal) news(ctx context.Context, table, key, version string, after change.Micros, visit func(message []byte) error) (next change.Micros, err error) {
	// A row gets its time before its insert ends, so recent rows are read again.
	const slowestInsert = 30e6
	var now int64
	if err := j.conn.QueryRow(ctx, "SELECT toUnixTimestamp64Micro(now64(6))").Scan(&now); err != nil {
		return after, j.cfg.Explain(err)
	}
	var stored string
	err = j.each(ctx, "argMax(message, "+version+")", table, "WHERE stored_at > fromUnixTimestamp64Micro(toInt64(?)) GROUP BY "+key,
		[]any{&stored}, func() error { return visit([]byte(stored)) }, int64(after))
	if err != nil {
		return after, err
	}
	return change.Micros(now - slowestInsert), nil
}

// SaveStanding stores a pattern's standing acknowledgement, or with nil removes it.
func (j *Journal) SaveStanding(ctx context.Context, pattern string, standing *tidemarkv1.StandingAcknowledgement) error {
	message, err := proto.Marshal(standing)
	if err != nil {
		return err
	}
	return j.insert(ctx, "quality_acknowledgements", "pattern, message", []any{pattern, string(message)})
}

// Standing returns the standing acknowledgements, by pattern.
func (j *Journal) Standing(ctx context.Context) (all []*tidemarkv1.StandingAcknowledgement, err error) {
	var stored string
	err = j.each(ctx, "argMax(message, stored_at) AS last", "quality_acknowledgements", "GROUP BY pattern HAVING last != '' ORDER BY pattern", []any{&stored}, func() error {
		all = append(all, new(tidemarkv1.StandingAcknowledgement))
		return proto.Unmarshal([]byte(stored), all[len(all)-1])
	})
	return all, err
}

// Declaration is an answer "ready".
type Declaration struct {
	Pattern, Stage string
	Since, Until   change.Micros
	// Declared is when it was first given, and Watermark how far the stage had come then.
	Declared, Watermark change.Micros
}

// SaveDeclarations stores answers.
func (j *Journal) SaveDeclarations(ctx context.Context, declarations []Declaration) error {
	rows := make([][]any, len(declarations))
	for i, d := range declarations {
		rows[i] = []any{d.Pattern, d.Stage, int64(d.Since), int64(d.Until), int64(d.Declared), int64(d.Watermark)}
	}
	return j.insert(ctx, "quality_declarations", "pattern, stage, since, until, declared, watermark", rows...)
}

// EachDeclaration visits the answers whose periods meet first to last, earliest end first.
func (j *Journal) EachDeclaration(ctx context.Context, first, last change.Micros, visit func(Declaration)) error {
	var d Declaration
	return j.each(ctx, "pattern, stage, since, until, min(declared), min(watermark)", "quality_declarations", "WHERE until >= ? AND since <= ? GROUP BY ALL ORDER BY until, pattern",
		[]any{&d.Pattern, &d.Stage, (*int64)(&d.Since), (*int64)(&d.Until), (*int64)(&d.Declared), (*int64)(&d.Watermark)},
		func() error { visit(d); return nil }, int64(first), int64(last))
}

// Delivered reports whether the webhook has accepted an event, from any replica.
func (j *Journal) Delivered(ctx context.Context, event string) (delivered bool, err error) {
	err = j.each(ctx, "toBool(count())", "quality_deliveries", "WHERE event = ?", []any{&delivered}, func() error { return nil }, event)
	return delivered, err
}

// SaveDelivery records that the webhook has accepted an event.
func (j *Journal) SaveDelivery(ctx context.Context, event string) error {
	return j.insert(ctx, "quality_deliveries", "event", []any{event})
}
