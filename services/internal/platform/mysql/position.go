package mysql

import (
	"strconv"
	"strings"
)

// Position is a place in the binary log.
type Position struct {
	File   string
	Offset uint64
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// FileNumber returns the number that ends the file's name, which orders files
// where the name does not: 1000000 follows 999999.
func (p Position) FileNumber() uint64 {
	number, _ := strconv.ParseUint(p.File[strings.LastIndexByte(p.File, '.')+1:], 10, 64)
	return number
}

// Before reports whether p comes earlier than other in one server's log.
func (p Position) Before(other Position) bool {
	if p.File == other.File {
		return p.Offset < other.Offset
	}
	return p.FileNumber() < other.FileNumber()
}
