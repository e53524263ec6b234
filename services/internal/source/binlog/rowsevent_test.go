package binlog

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestParseRows(t *testing.T) {
	all, some := []byte{0xFF}, []byte{0xF9}
	for name, c := range map[string]struct {
		kind EventType
		body string // after the table id
		want Rows
	}{
		"a whole insert":        {WriteRowsEvent, "0100020003ff2a", Rows{Op: change.Insert, After: all, Cascades: true, EndsStatement: true}},
		"an unchecked delete":   {DeleteRowsV1Event, "020003f92a", Rows{Op: change.Delete, Before: some}},
		"cascades made by SQL":  {UpdateRowsEvent, "1000020003fff92a", Rows{Op: change.Update, Before: all, After: some}},
		"an update with edits":  {PartialUpdateEvent, "0000020003ffff2a", Rows{Op: change.Update, Before: all, After: all, PartialJSON: true, Cascades: true}},
		"an insert of defaults": {WriteRowsV1Event, "020003f8", Rows{Op: change.Insert, After: []byte{0xF8}, Data: rowOfDefaults}},
	} {
		body, _ := hex.DecodeString("070000000000" + c.body)
		if c.want.TableID, c.want.Columns = 7, 3; c.want.Data == nil {
			c.want.Data = []byte{0x2A}
		}
		got := Rows{Before: all, After: all, PartialJSON: true}
		if err := got.Parse(&Event{Type: c.kind, Body: body}); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v with error %v, want %+v", name, got, err, c.want)
		}
		for size := range len(body) - 1 {
			if err := got.Parse(&Event{Type: c.kind, Body: body[:size]}); err == nil {
				t.Errorf("%s: %d of %d bytes give no error", name, size, len(body))
			}
		}
	}
}
