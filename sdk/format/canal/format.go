package canal

import (
	"context"

	"github.com/tidemark-cdc/tidemark/sdk/format"
)

// Encode implements format.Encoder, and takes notices too.
func (e *Encoder) Encode(_ context.Context, in *format.Input) ([]format.Record, error) {
	return e.record(in, e.Append(e.records[0].Value[:0], in.Change, in.Images, in.Built)), nil
}

// Stub implements format.Encoder.
func (e *Encoder) Stub(_ context.Context, in *format.Input, overflow []byte) ([]format.Record, error) {
	return e.record(in, e.AppendStub(e.records[0].Value[:0], in.Change, in.Key, overflow, in.Built)), nil
}

func (e *Encoder) record(in *format.Input, value []byte) []format.Record {
	r := &e.records[0]
	r.GSN, r.Key, r.Value = in.Change.GSN, in.Key, value
	return e.records[:]
}

// Read implements format.Decoder. A message with no table is a notice.
func (d *Decoder) Read(into *format.Changes, m *format.Message) (int, error) {
	if err := d.Decode(&into[0], m.Value, m.Table); err != nil {
		return 0, err
	}
	return 1, nil
}
