// Package debezium is the format debezium-json: the records of Debezium's MySQL
// connector through Kafka Connect's JSON converter.
package debezium

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Format is the value of a record's format header.
const Format = "debezium-json/1"

// DecimalMode is how a DECIMAL is written.
type DecimalMode int

// The modes, as Debezium names them.
const (
	Precise DecimalMode = iota
	String
	Double
)

// Options are those of Debezium's settings that shape a record. The zero value has
// its defaults, except that there are no schemas.
type Options struct {
	Decimals        DecimalMode
	PreciseUnsigned bool
	NoTombstones    bool
	Schemas         bool
	// Prefix is the name of the change's source when empty.
	Prefix string
}

// choices has each setting's values, in the order of its field's.
var choices = map[string][]string{
	"decimal.handling.mode":         {"precise", "string", "double"},
	"bigint.unsigned.handling.mode": {"long", "precise"},
	"tombstones.on.delete":          {"true", "false"},
	"schemas.enable":                {"false", "true"},
	"topic.prefix":                  nil,
}

// Set takes one of Debezium's settings, as name=value.
func (o *Options) Set(setting string) error {
	name, text, _ := strings.Cut(setting, "=")
	name, text = strings.TrimSpace(name), strings.TrimSpace(text)
	allowed, known := choices[name]
	choice := slices.Index(allowed, strings.ToLower(text))
	switch {
	case !known || text == "":
		return fmt.Errorf("%q must be name=value, where the name is one of %s", setting, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	case allowed != nil && choice < 0:
		return fmt.Errorf("%s is %q and must be %s", name, text, strings.Join(allowed, " or "))
	}
	switch name {
	case "decimal.handling.mode":
		o.Decimals = DecimalMode(choice)
	case "bigint.unsigned.handling.mode":
		o.PreciseUnsigned = choice == 1
	case "tombstones.on.delete":
		o.NoTombstones = choice == 1
	case "schemas.enable":
		o.Schemas = choice == 1
	default:
		o.Prefix = strings.ToValidUTF8(text, "\uFFFD")
	}
	return nil
}
