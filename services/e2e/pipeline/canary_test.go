package pipeline_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Each protected value in a test holds one of these. What follows the first says how it was planted.
const (
	canary       = "zq7canary"
	numberCanary = "739182645"
)

var canaryText = regexp.MustCompile(canary + `[a-z]*|` + numberCanary + `[0-9]`)

// sightings has, by canary, the places where it was seen.
type sightings map[string]map[string]bool

func (s sightings) add(value, place string) {
	if s[value] == nil {
		s[value] = map[string]bool{}
	}
	s[value][place] = true
}

// search finds canaries in either case, in hexadecimal and base64, and under gzip.
func (s sightings) search(place string, data []byte) {
	lower := bytes.ToLower(data)
	for _, plain := range []string{canary, numberCanary} {
		if bytes.Contains(lower, []byte(plain)) {
			for _, found := range canaryText.FindAll(lower, -1) {
				s.add(string(found), place)
			}
		}
		if bytes.Contains(lower, []byte(hex.EncodeToString([]byte(plain)))) {
			s.add("in hexadecimal", place)
		}
		for shift := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", shift) + plain))
			if bytes.Contains(data, []byte(encoded[2*shift:len(encoded)-1])) {
				s.add("in base64", place)
			}
		}
	}
	if at := bytes.Index(data, []byte{0x1f, 0x8b, 8}); at >= 0 {
		if in, err := gzip.NewReader(bytes.NewReader(data[at:])); err == nil {
			inflated, _ := io.ReadAll(in) // other bytes may follow it
			s.search(place, inflated)
		}
	}
}

func (s sightings) String() (text string) {
	for _, value := range slices.Sorted(maps.Keys(s)) {
		text += fmt.Sprintln(value, slices.Sorted(maps.Keys(s[value])))
	}
	return text
}

// searchTopics reads every record of the namespace, committed or not.
func (p *pipe) searchTopics(s sightings) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	all, err := p.admin().ListTopics(ctx)
	must(p.t, err)
	names := slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.HasPrefix(name, p.name) })
	ends, err := p.admin().ListEndOffsets(ctx, names...)
	must(p.t, err)
	unread := map[string]int64{}
	ends.Each(func(o kadm.ListedOffset) {
		if o.Offset > 0 {
			unread[fmt.Sprint(o.Topic, "/", o.Partition)] = o.Offset
		}
	})
	client := p.client(kgo.ConsumeTopics(names...), kgo.KeepControlRecords(), kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		must(p.t, ctx.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			place := strings.TrimPrefix(r.Topic, p.name)
			s.search(place, r.Key)
			s.search(place, r.Value)
			for _, h := range r.Headers {
				s.search(place, h.Value)
			}
			if partition := fmt.Sprint(r.Topic, "/", r.Partition); r.Offset+1 >= unread[partition] {
				delete(unread, partition)
			}
		})
	}
}

// searchClickHouse reads every table of the pipe's databases, and their definitions.
func (p *pipe) searchClickHouse(s sightings) {
	p.t.Helper()
	const own = " FROM system.tables WHERE startsWith(database, '@')"
	s.search("ClickHouse", []byte(p.query("SELECT create_table_query"+own)))
	for name := range strings.Lines(p.query("SELECT format('`{}`.`{}`', database, name)" + own + " AND engine LIKE '%MergeTree'")) {
		s.search("ClickHouse", []byte(p.query("SELECT * FROM "+name+" SETTINGS asterisk_include_materialized_columns = 1")))
	}
}
