package oracle

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	unicodeCharsets = strings.Fields("utf8mb4 utf8mb3 ucs2 utf16 utf16le utf32")
	legacyCharsets  = strings.Fields(`armscii8 ascii big5 cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8
		eucjpms euckr gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5 latin7
		macce macroman sjis swe7 tis620 ujis`)
	// labelLetters has a letter outside ASCII for some character sets. MySQL
	// refuses a label that it cannot convert.
	labelLetters = map[string]string{
		"utf8mb4": "😀", "utf8mb3": "€", "ucs2": "Ж", "utf16": "é", "utf16le": "é", "utf32": "é", "binary": "é",
		"latin1": "€", "cp1251": "Ж", "gbk": "数", "gb18030": "é", "sjis": "表", "ujis": "東", "euckr": "한",
	}
	// The dagger's code has the byte of a space in it, twice.
	awkwardLetters = []rune("abcXYZ019  '\"\\,/?~\x00\x01\b\t\n\f\r\x1f\x7f\u0080éÿßœ€†ΩЖאكก数据表東ｱ한\u2028\ufffd\uffff😀\U0010ffff")
)

func (d dice) charset() (name string, isUnicode bool) {
	if d.oneIn(2) {
		if name = pick(d, legacyCharsets...); name == "gb18030" && d.flavour == testbed.MariaDB {
			name = "gbk"
		}
		return name, false
	}
	return pick(d, "utf8mb4", pick(d, unicodeCharsets...)), true
}

// text returns a string in hexadecimal, which reads the same in every sql_mode.
func (d dice) text(length int) string {
	alphabet := awkwardLetters[:pick(d, 11, len(awkwardLetters), len(awkwardLetters))]
	letters := make([]rune, length)
	for i := range letters {
		letters[i] = pick(d, alphabet...)
	}
	return literal(string(letters))
}

func (d dice) bytes(length int) string {
	stored := make([]byte, length)
	for i := range stored {
		stored[i] = pick(d, 0, ' ', byte(d.Uint32()), byte(d.Uint32()), byte(d.Uint32())|0xA1)
	}
	return fmt.Sprintf("x'%x'", stored)
}

// stringType picks a fixed, varying or large type, and the most that its values
// should hold. The lengths straddle those at which a length takes another byte.
func (d dice) stringType(fixed, varying, large string) (t columnType, most int) {
	switch d.IntN(3) {
	case 0:
		most = pick(d, d.between(0, 20), d.between(63, 64), d.between(85, 86), 255)
		t.sql = fmt.Sprintf("%s(%d)", fixed, most)
	case 1:
		most = pick(d, d.between(0, 20), d.between(63, 64), d.between(255, 256), 1000)
		t.sql = fmt.Sprintf("%s(%d)", varying, most)
	default:
		most = pick(d, 300, 300, 2000)
		t.sql = pick(d, "TINY", "", "MEDIUM", "LONG") + large
	}
	if t.unkeyable = most == 0; most > 20 {
		t.keyPrefix = "(20)"
	}
	return t, most
}

func (d dice) textType() columnType {
	t, most := d.stringType("CHAR", "VARCHAR", "TEXT")
	charset, isUnicode := d.charset()
	t.sql += " CHARSET " + charset
	t.value = func() string {
		// Raw bytes reach the codes that have no character. In Unicode they could
		// make a surrogate, which SELECT returns as invalid UTF-8.
		if !isUnicode && d.oneIn(2) {
			return d.bytes(d.between(0, most))
		}
		return d.text(d.between(0, most))
	}
	return t
}

func (d dice) bytesType() columnType {
	t, most := d.stringType("BINARY", "VARBINARY", "BLOB")
	t.value = func() string { return d.bytes(d.between(0, most)) }
	return t
}

// labelled returns an ENUM's or a SET's type. One label may be empty.
func (d dice) labelled(kind string, count int) string {
	charset, _ := d.charset()
	charset = pick(d, charset, charset, charset, charset, "binary")
	empty := d.IntN(3 * count)
	labels := list(count, func(i int) string {
		if i == empty {
			return "''"
		}
		return "'" + pick(d, "", "a", "it''s ", labelLetters[charset]) + strconv.Itoa(count-i) + "'"
	})
	return fmt.Sprintf("%s(%s) CHARSET %s", kind, labels, charset)
}

func (d dice) enumType() columnType {
	count := pick(d, d.between(1, 8), d.between(1, 8), d.between(255, 257))
	return columnType{sql: d.labelled("ENUM", count), value: func() string { return strconv.Itoa(d.between(0, count)) }}
}

func (d dice) setType() columnType {
	count := d.between(1, 64)
	return columnType{sql: d.labelled("SET", count), value: func() string { return strconv.FormatUint(d.bits(count), 10) }}
}
