package strict

import (
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
)

// Statement is what Canal says of SQL in the log.
type Statement struct {
	// Type is such as ALTER or ERASE.
	Type string
	DDL  bool
	Name change.Name
	SQL  string
	// LeadsRows marks one that must stay ahead of the rows of its table, which has no key.
	LeadsRows bool
}

// EncodeStatement returns the companion of a notice.
func (e *Encoder) EncodeStatement(in *format.Input, s Statement) []format.Record {
	var hash int32
	if s.LeadsRows {
		hash = e.settings.placementOf(in.Change.Table).seed
	}
	e.writeRowless(in, s)
	e.record(0, partitionOf(hash, in.Partitions))
	return e.records[:]
}

func (e *Encoder) writeRowless(in *format.Input, s Statement) {
	b := appendOrigin(appendString(append(e.message[:0], `{"data":null,"database":`...), s.Name.Database), in.Change)
	b = strconv.AppendBool(append(b, `,"isDdl":`...), s.DDL)
	b = appendString(append(b, `,"mysqlType":null,"old":null,"pkNames":null,"sql":`...), s.SQL)
	b = appendBuilt(appendString(append(b, `,"sqlType":null,"table":`...), s.Name.Table), in)
	e.message = append(appendString(append(b, `,"type":`...), s.Type), '}')
}
