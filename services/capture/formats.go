package capture

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/format/columns"
	"github.com/tidemark-cdc/tidemark/sdk/format/debezium"
	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/registry"
)

// DefaultFormat is the format of a database for which none is set.
const DefaultFormat = "canal-json"

// The formats that have settings of their own.
const (
	AvroFormat     = "avro"
	StrictFormat   = "canal-json-strict"
	DebeziumFormat = "debezium-json"
)

// Formats says how each logical database's row changes are written.
type Formats struct {
	// Default is DefaultFormat when empty.
	Default    string
	ByDatabase map[string]string
	Debezium   debezium.Options
	Canal      strict.Settings
	// Registry is nil where Avro schemas go to Kafka.
	Registry *registry.Client
}

// knownFormat is one value of the setting format.
type knownFormat struct {
	header     string
	newEncoder func(*router) format.Encoder
}

var knownFormats = map[string]knownFormat{
	AvroFormat:      {avro.Format, newAvroEncoder},
	DefaultFormat:   {canal.Format, func(*router) format.Encoder { return new(canal.Encoder) }},
	StrictFormat:    {strict.Format, newStrictEncoder},
	"canal-columns": {columns.Format, func(*router) format.Encoder { return new(columns.Encoder) }},
	DebeziumFormat:  {debezium.Format, func(r *router) format.Encoder { return debezium.NewEncoder(r.cfg.Formats.Debezium) }},
}

// FormatNames lists the formats.
func FormatNames() string { return strings.Join(slices.Sorted(maps.Keys(knownFormats)), ", ") }

// Choose takes settings such as "avro", for all databases, and "shop=avro".
func (f *Formats) Choose(choices []string) error {
	f.ByDatabase = map[string]string{}
	for _, choice := range choices {
		at := strings.LastIndex(choice, "=")
		database, name := strings.TrimSpace(choice[:max(at, 0)]), strings.TrimSpace(choice[at+1:])
		if _, known := knownFormats[name]; !known || at == 0 {
			return fmt.Errorf("format is %q and must be name or database=name, where the name is one of %s", choice, FormatNames())
		}
		if earlier := f.ByDatabase[database]; earlier != "" && earlier != name {
			return fmt.Errorf("format has both %s and %s for the same databases: give one, or name each database as in shop=%s", earlier, name, name)
		}
		f.ByDatabase[database] = name
	}
	f.Default = f.ByDatabase[""]
	delete(f.ByDatabase, "")
	return nil
}

// Uses reports whether a format was chosen for any database.
func (f *Formats) Uses(name string) bool {
	return f.Default == name || slices.Contains(slices.Collect(maps.Values(f.ByDatabase)), name)
}

// of returns the name of a logical database's format.
func (f *Formats) of(database string) string {
	return cmp.Or(f.ByDatabase[database], f.Default, DefaultFormat)
}
