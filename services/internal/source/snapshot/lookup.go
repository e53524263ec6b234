package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// ErrBadKey says that the first of the keys is none that the table could have.
var ErrBadKey = errors.New("the key does not fit the table's key")

// The server checks each row that it finds against all the keys of the statement.
var lookupLimit = Limit{Rows: 256, Bytes: 4 << 20}

const maxLookupText = 512 << 10

// lookup is a key as conditions.
type lookup struct {
	values []string
	// exact finds the row, unless its text stands for other stored bytes than it
	// converts to. loose then does, among others. It is empty where that cannot be.
	exact, loose string
}

// ReadKeys fills a chunk with the rows that the first keys name, and returns how many
// keys that was: at least one. A key is a JSON array of canonical text. Under a
// collation, a row's text may differ from the key that found it. The keys before
// one that does not fit are read, so ErrBadKey is always about the first.
func (r *Reader) ReadKeys(t *Table, keys []string, into *Chunk) (done int, err error) {
	if into.reset(); len(keys) == 0 {
		return 0, nil
	}
	lookups, err := t.lookups(keys[:min(len(keys), lookupLimit.Rows)])
	if lookups == nil {
		return 0, failed(t.Shard, err)
	}
	err = r.shrinking(t, lookupLimit, into, func(rows int, within time.Duration) (overflowed bool, err error) {
		for done = min(rows, len(lookups)); ; done, overflowed = done/2, true {
			tooMany, err := r.lookUp(t, lookups[:done], within, into)
			const impossibleValue = 1525
			if mysql.HasCode(err, impossibleValue) {
				tooMany, err = true, fmt.Errorf("%w: %w", ErrBadKey, err)
			}
			if !tooMany || done == 1 {
				return overflowed, err
			}
		}
	})
	if err != nil {
		return 0, failed(t.Shard, err)
	}
	return done, nil
}

func (r *Reader) lookUp(t *Table, lookups []lookup, within time.Duration, into *Chunk) (overflowed bool, err error) {
	into.reset()
	limit := Limit{math.MaxInt, lookupLimit.Bytes}
	if len(lookups) == 1 {
		limit.Bytes = math.MaxInt
	}
	conditions := make([]string, len(lookups))
	for i, l := range lookups {
		conditions[i] = l.exact
	}
	overflowed, err = r.fill(t, where(strings.Join(conditions, " OR ")), limit, within, into)
	if overflowed || err != nil || !slices.ContainsFunc(lookups, func(l lookup) bool { return l.loose != "" }) {
		return overflowed, err
	}
	missing := t.missing(lookups, into)
	if len(missing) == 0 {
		return false, nil
	}
	return r.lookUpLoosely(t, missing, limit.Bytes, within, into)
}

// missing returns, by their values, the loose conditions of the keys that a chunk lacks.
func (t *Table) missing(lookups []lookup, in *Chunk) map[string]string {
	missing := map[string]string{}
	for _, l := range lookups {
		if l.loose != "" {
			missing[fmt.Sprintf("%q", l.values)] = l.loose
		}
	}
	var row change.Row
	for data := in.Data; len(data) > 0; {
		data = data[Unpack(&row, data):]
		delete(missing, t.keyValues(&row))
	}
	return missing
}

func (t *Table) keyValues(row *change.Row) string {
	values := make([][]byte, len(t.Key))
	for i, at := range t.Key {
		values[i] = row.Value(at)
	}
	return fmt.Sprintf("%q", values)
}

// lookUpLoosely keeps only the rows whose keys have the very text that is wanted.
func (r *Reader) lookUpLoosely(t *Table, wanted map[string]string, maxBytes int, within time.Duration, into *Chunk) (overflowed bool, err error) {
	conditions := slices.Sorted(maps.Values(wanted))
	result, err := r.start(t.selection+t.from+where(strings.Join(conditions, " OR ")), within)
	if err != nil {
		return false, err
	}
	var one Chunk
	var row change.Row
	for {
		selected, err := result.Next()
		if selected == nil {
			return overflowed, err
		}
		one.reset()
		if _, err := r.packer.add(&one, t, selected, 0); err != nil {
			return false, errors.Join(err, result.Discard())
		}
		if Unpack(&row, one.Data); wanted[t.keyValues(&row)] == "" {
			continue
		}
		if overflowed = overflowed || len(one.Data) > maxBytes-len(into.Data); !overflowed {
			into.Data = append(into.Data, one.Data...)
			into.Rows++
		}
	}
}

// lookups returns as many of the first keys as fit one statement, up to any that is bad.
func (t *Table) lookups(keys []string) (lookups []lookup, err error) {
	size := 0
	for _, text := range keys {
		l, err := t.key.lookup(text)
		if err != nil {
			return lookups, fmt.Errorf("%w: %.200s: %w", ErrBadKey, text, err)
		}
		if size += len(l.exact) + len(l.loose); size > maxLookupText && lookups != nil {
			break
		}
		lookups = append(lookups, l)
	}
	return lookups, nil
}

func (k key) lookup(text string) (l lookup, err error) {
	var values []*string
	if json.Unmarshal([]byte(text), &values) != nil || len(values) != len(k) || len(k) == 0 || slices.Contains(values, nil) {
		return l, fmt.Errorf("it must be a JSON array of %d strings", len(k))
	}
	var exact, loose []string
	for i, p := range k {
		condition, ok := p.matches(*values[i])
		if !ok {
			return l, fmt.Errorf("column %s is a %.80s", p.quoted, p.SQLType())
		}
		l.values, exact, loose = append(l.values, *values[i]), append(exact, condition), append(loose, cmp.Or(p.resembles(*values[i]), condition))
	}
	if l.exact = strings.Join(exact, " AND "); !slices.Equal(exact, loose) {
		l.loose = strings.Join(loose, " AND ")
	}
	return l, nil
}

const (
	dateText = `[0-9]{4}-(0[0-9]|1[0-2])-([0-2][0-9]|3[01])`
	clockEnd = `:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?$`
)

var dateTimeText = regexp.MustCompile(`^` + dateText + ` ([01][0-9]|2[0-3])` + clockEnd)

// shapes keep out what the server would take for some other value.
var shapes = map[change.Type]*regexp.Regexp{
	change.Date:      regexp.MustCompile(`^` + dateText + `$`),
	change.DateTime:  dateTimeText,
	change.Timestamp: dateTimeText,
	change.Time:      regexp.MustCompile(`^-?[0-9]{2,3}` + clockEnd),
	change.Year:      regexp.MustCompile(`^[0-9]{4}$`),
	change.UUID:      regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`),
}

// matches returns the condition that the part has a canonical text.
func (p part) matches(text string) (condition string, ok bool) {
	cell := []byte(text)
	switch shape := shapes[p.Type]; {
	case shape != nil && !shape.MatchString(text), p.isInteger() && strings.Contains(text, "."):
		return "", false
	case p.labels != nil:
		numbers := p.numbersOf(text)
		return p.among(numbers), numbers != nil
	case p.kind == asText && p.charset == charset.Binary:
		cell = cell[:0]
		for _, r := range text {
			if cell = append(cell, byte(r)); r > math.MaxUint8 {
				return "", false
			}
		}
	case p.kind == asText && p.charset != charset.UTF8:
		return p.equals(p.converted(text)), true
	case p.kind == asFloat:
		value, err := strconv.ParseFloat(text, p.floatWidth())
		if cell = strconv.AppendFloat(nil, value, 'e', -1, 64); err != nil {
			return "", false
		}
	}
	literal, ok := p.literal(cell)
	return p.equals(literal), ok
}

// numbersOf returns every index or mask that has a text. Labels can repeat, or be empty.
func (p part) numbersOf(text string) (numbers []string) {
	var printed []byte
	try := func(number uint64) (begins bool) {
		printed, _, _ = p.labels.Append(printed[:0], number)
		if string(printed) == text {
			numbers = append(numbers, strconv.FormatUint(number, 10))
		}
		return len(printed) <= len(text) && text[:len(printed)] == string(printed)
	}
	if p.kind == asEnum {
		for index := range uint64(len(p.Labels)) + 1 {
			try(index)
		}
		return numbers
	}
	// A mask's text begins with that of its lower members.
	try(0)
	masks := []uint64{0}
	for member := range p.Labels {
		for _, mask := range masks[:min(len(masks), maxListed)] {
			if mask |= 1 << member; try(mask) {
				masks = append(masks, mask)
			}
		}
	}
	return numbers
}
