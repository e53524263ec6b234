package jsonb

import (
	"encoding/base64"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// base64LineBytes makes lines of 76 characters.
const base64LineBytes = 57

// opaque prints a value of an SQL type that JSON lacks.
func (p *printer) opaque(data []byte) error {
	if len(data) == 0 {
		return errCut
	}
	stored, err := p.takeCounted(data[1:])
	if err != nil {
		return err
	}
	p.exact = false
	switch sqlType := data[0]; sqlType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		if len(stored) < 2 {
			return errCut
		}
		p.out, err = scalar.AppendDecimal(p.out, stored[2:], int(stored[0]), int(stored[1]))
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		p.out, err = appendTemporal(p.out, sqlType, stored)
	case mysql.MYSQL_TYPE_VAR_STRING:
		p.quote(stored)
	default:
		if p.sizing {
			lines := len(stored) / base64LineBytes
			p.spilled += lines * (base64.StdEncoding.EncodedLen(base64LineBytes) + len(`\n`))
			stored = stored[lines*base64LineBytes:]
		}
		p.out = appendBase64(p.out, sqlType, stored)
	}
	return err
}

func appendTemporal(dst []byte, sqlType byte, stored []byte) (out []byte, err error) {
	if len(stored) != 8 {
		return dst, errCut
	}
	packed := scalar.Packed(scalar.LittleEndian(stored))
	dst = append(dst, '"')
	switch sqlType {
	case mysql.MYSQL_TYPE_DATE:
		dst, err = packed.AppendDate(dst)
	case mysql.MYSQL_TYPE_TIME:
		dst, err = packed.AppendTime(dst, scalar.MaxScale)
	default:
		dst, err = packed.AppendDateTime(dst, scalar.MaxScale)
	}
	return append(dst, '"'), err
}

func appendBase64(dst []byte, sqlType byte, stored []byte) []byte {
	dst = strconv.AppendUint(append(dst, `"base64:type`...), uint64(sqlType), 10)
	dst = append(dst, ':')
	for ; len(stored) > base64LineBytes; stored = stored[base64LineBytes:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, stored[:base64LineBytes]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, stored), '"')
}
