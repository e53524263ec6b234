package oracle

import (
	"fmt"
	"strings"
)

// groups returns eight groups of four hexadecimal digits, with runs of zeros.
func (d dice) groups() []any {
	groups, zeros := make([]any, 8), pick(d, 0, 0, 5, 6, 7)
	for i := range groups {
		if groups[i] = pick(d, 0, 0, 0xFFFF, d.bits(16), d.bits(16)); i < zeros {
			groups[i] = 0
		}
	}
	return groups
}

// addressType returns one of MariaDB's types that it logs as BINARY.
func (d dice) addressType() columnType {
	return pick(d,
		columnType{sql: "INET4", value: func() string { return fmt.Sprintf("'%d.%d.%d.%d'", d.bits(8), d.bits(8), d.bits(8), d.bits(8)) }},
		columnType{sql: "INET6", value: func() string { return fmt.Sprintf("'%x:%x:%x:%x:%x:%x:%x:%x'", d.groups()...) }},
		columnType{sql: "UUID", value: func() string {
			// The version decides in which order MariaDB stores the parts.
			g := d.groups()
			return fmt.Sprintf("'%04x%04x-%04x-%x%03x-8%03x-%04x%04x%04x'", g[0], g[1], g[2], d.between(1, 7), d.bits(12), d.bits(12), g[5], g[6], g[7])
		}},
	)
}

// compressedType returns a COMPRESSED column of MariaDB's. Only values that are
// long and repeat themselves are stored compressed.
func (d dice) compressedType() columnType {
	t := pick(d, d.textType, d.bytesType)()
	for strings.HasPrefix(t.sql, "CHAR") || strings.HasPrefix(t.sql, "BINARY") {
		t = pick(d, d.textType, d.bytesType)()
	}
	name, charset, _ := strings.Cut(t.sql, " ")
	return columnType{sql: name + " COMPRESSED " + charset, unkeyable: true, value: func() string {
		return pick(d, t.value(), fmt.Sprintf("REPEAT(%s, %d)", d.text(d.between(1, 3)), d.between(30, 200)))
	}}
}

func (d dice) vectorType() columnType {
	dimensions := pick(d, d.between(1, 8), d.between(250, 260))
	return columnType{sql: fmt.Sprintf("VECTOR(%d)", dimensions), unkeyable: true, value: func() string {
		return "TO_VECTOR('[" + list(d.between(1, dimensions), func(int) string { return fmt.Sprintf("%.3f", d.NormFloat64()) }) + "]')"
	}}
}
