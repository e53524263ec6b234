package change

import (
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// AppendJSON appends the change as one line of JSON, with the names of history's
// columns, whatever format it was read from. schemas/json/notify.json describes it.
func (c *Change) AppendJSON(b []byte) []byte {
	b = appendMember(b, `{"id":`, c.Source)
	b = jsontext.AppendUint(append(b[:len(b)-1], '/'), c.Epoch)
	b = jsontext.AppendUint(append(b, '/'), c.GSN)
	b = appendMember(b, `","source":`, c.Source)
	b = jsontext.AppendUint(append(b, `,"epoch":`...), c.Epoch)
	b = jsontext.AppendUint(append(b, `,"gsn":`...), c.GSN)
	b = jsontext.AppendUint(append(b, `,"uow":`...), c.UOW)
	b = appendMicros(append(b, `,"time":`...), c.Time)
	b = appendMember(b, `,"op":`, c.Op.String())
	if c.KeyChange {
		b = append(b, `,"key_change":true`...)
	}
	b = appendMember(b, `,"database":`, c.Table.Name.Database)
	b = appendMember(b, `,"table":`, c.Table.Name.Table)
	if c.Table.Shard != c.Table.Name {
		b = appendMember(b, `,"shard_database":`, c.Table.Shard.Database)
		b = appendMember(b, `,"shard_table":`, c.Table.Shard.Table)
	}
	if !c.Whole() {
		b = append(b, `,"partial":true`...)
	}
	if c.Origin.GTID != "" {
		b = appendMember(b, `,"gtid":`, c.Origin.GTID)
	}
	if c.Statement != "" {
		b = appendMember(b, `,"statement":`, c.Statement)
	}
	return append(c.appendImages(b), '}')
}

func (c *Change) appendImages(b []byte) []byte {
	const key = `,"key":`
	keyless := len(b)
	if b = c.AppendKey(append(b, key...)); len(b) == keyless+len(key) {
		b = b[:keyless]
	}
	if c.Op.HasBefore() {
		b = c.AppendBefore(append(b, `,"before":`...), nil)
	}
	if c.Op.HasAfter() {
		b = c.AppendAfter(append(b, `,"after":`...), nil)
	}
	switch {
	case !c.HasExact():
		return b
	case c.Op.IsNotice():
		return c.AppendExact(append(b, `,"effect":`...), nil)
	default:
		return c.AppendExact(append(b, `,"exact":`...), nil)
	}
}

func appendMember(b []byte, opening, text string) []byte {
	return jsontext.AppendString(append(b, opening...), []byte(text))
}

// appendMicros writes all six digits, so that times sort as text. Only the layout
// RFC3339 has a fast path, and it has no fraction.
func appendMicros(b []byte, m Micros) []byte {
	t := m.Time()
	b = t.AppendFormat(append(b, '"'), time.RFC3339)
	point := len(b) - len("Z")
	b = jsontext.AppendUint(b[:point], uint64(1e6+t.Nanosecond()/1e3))
	b[point] = '.'
	return append(b, 'Z', '"')
}
