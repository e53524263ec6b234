package strict_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

// keyChange moves an order from the key 1 to the key 200.
func keyChange(t testing.TB) (deleted, inserted *change.Change) {
	name := change.Name{Database: "shop", Table: "orders"}
	table, err := change.NewTable(change.Definition{Name: name, Shard: name, Key: []int{0}, Columns: []change.Column{
		{Name: "id", Type: change.TinyInt, Unsigned: true}, {Name: "status", Type: change.Enum, Labels: []string{"new", "paid"}},
		{Name: "total", Type: change.Decimal, Length: 6, Scale: 2}, {Name: "weight", Type: change.Float}, {Name: "at", Type: change.Timestamp}, {Name: "note", Type: change.Text},
	}})
	if err != nil {
		t.Fatal(err)
	}
	deleted = &change.Change{
		ID: change.ID{Source: "main", Epoch: 1, GSN: 9}, UOW: 4, CommitTime: 1798761600999999, Op: change.Delete, KeyChange: true, Table: table,
		Origin: change.Origin{GTID: "3e11fa47-71ca-11e1-9e33-c80aa9429562:23"},
	}
	inserted = new(*deleted)
	inserted.Op, inserted.GSN = change.Insert, 10
	for row, texts := range map[*change.Row]string{&deleted.Before: "1|new", &inserted.After: "200|paid"} {
		for text := range strings.SplitSeq(texts+"|700.00|123456790|2026-12-31 20:00:00|\b\\b", "|") {
			row.AddValue([]byte(text))
		}
	}
	return deleted, inserted
}

func TestAKeyChangeIsOneUpdate(t *testing.T) {
	deleted, inserted := keyChange(t)
	r := formattest.Encode(t, formatIn(t, "GMT+8").NewEncoder(), deleted, inserted)[0]
	const want = `{"data":[{"id":"200","status":"2","total":"700.0","weight":"1.23456792E8","at":"2027-01-01 04:00:00","note":"\b\\b"}],"database":"shop",` +
		`"es":1798761600000,"gtid":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-23","id":4,"isDdl":false,` +
		`"mysqlType":{"id":"tinyint unsigned","status":"enum('new','paid')","total":"decimal(6,2)","weight":"float","at":"timestamp","note":"text"},` +
		`"old":[{"id":"1","status":"1"}],"pkNames":["id"],"sql":"","sqlType":{"id":5,"status":4,"total":3,"weight":7,"at":93,"note":2005},` +
		`"table":"orders","ts":1798761601005,"type":"UPDATE"}`
	if string(r.Value) != want {
		t.Errorf("the message is\n%s\nwant\n%s", r.Value, want)
	}
	const kept = `"text":{"before":{"at":"2026-12-31 20:00:00"},"after":{"at":"2026-12-31 20:00:00"}}`
	if !strings.Contains(string(r.Details), kept) {
		t.Errorf("the details are %s, and should keep only %s", r.Details, kept)
	}
}

func TestPartitions(t *testing.T) {
	// These are Java's hashes.
	const shop, orders, key, paid = 3529462, -1008770331, 49586, 50
	_, inserted := keyChange(t)
	for rules, hash := range map[string]int32{
		"":                          0,
		"shop.order:id":             0,
		`.*\\..*:$PK$`:              shop ^ key,
		"x.y:id; SHOP.orders":       -orders,
		`shop\..*:id^status,.*\..*`: shop ^ key ^ paid,
		"shop.orders:ID":            shop,
	} {
		in := formattest.Input(inserted)
		in.Partitions = 1009
		records, _ := strict.NewEncoder(settings(t, "UTC", rules)).Encode(t.Context(), in)
		if r := records[0]; !r.Placed || r.Partition != hash%1009 {
			t.Errorf("under %q the row goes to partition %d, want %d", rules, r.Partition, hash%1009)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`.*\..*:$`: "single quotes", "shop.orders:": "names no column", "orders:id": "matches no table", `shop\.(:id`: "regular expression", `a)|(b:id`: "regular expression",
	} {
		if _, err := strict.ParseRules(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
	for _, zone := range []string{"Local", "CST", "Asia/Beijing", "+25:00", "8"} {
		if _, err := strict.ParseZone(zone); err == nil {
			t.Errorf("%q is taken for a zone", zone)
		}
	}
}

func TestAChangeDoesNotAllocate(t *testing.T) {
	deleted, inserted := keyChange(t)
	first, second := formattest.Input(deleted), formattest.Input(inserted)
	encoder, decoder, into, m := strict.NewEncoder(settings(t, "Europe/Paris", `.*\..*:$pk$`)), strict.NewDecoder(), new(format.Changes), new(format.Message)
	both := func() {
		records, _ := encoder.EncodeKeyChange(t.Context(), first, second)
		*m = format.Message{Value: records[0].Value, Details: records[0].Details, Table: deleted.Table}
		if _, err := decoder.Read(into, m); err != nil {
			t.Fatal(err)
		}
	}
	for range 10 { // the decoder's rows change places, and each must have grown
		both()
	}
	if n := testing.AllocsPerRun(100, both); n > 0 {
		t.Errorf("a change takes %v allocations", n)
	}
}

func FuzzParseRules(f *testing.F) {
	f.Add(`shop.orders:id^status,.*\\..*:$pk$;a\.b`)
	_, inserted := keyChange(f)
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := strict.ParseRules(text)
		if r := formattest.Encode(t, strict.NewEncoder(strict.Settings{Rules: rules}), inserted)[0]; r.Partition < 0 || r.Partition >= 4 {
			t.Fatalf("%q gives partition %d", text, r.Partition)
		}
	})
}
