package rows

import (
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

const binaryCollation = 63

// charsetOf returns the character set of a collation id, or nil for text that is
// UTF-8 as it stands. MySQL and MariaDB never give one id two character sets.
func charsetOf(id uint64) charset {
	const noPad = 1024 // MariaDB adds it to the id of a collation for its NO PAD twin
	if id/noPad == 1 {
		id -= noPad
	}
	in := func(first, last uint64) bool { return first <= id && id <= last }
	switch {
	case in(192, 247), in(255, 323), in(576, 610), in(2048, 2559):
		return nil
	case in(128, 159), in(640, 642), in(2560, 2815):
		return wide{unit: 2}
	case in(101, 124), in(672, 674), in(2816, 3071):
		return wide{unit: 2, pairs: true}
	case in(160, 183), in(736, 738), in(3072, 3327):
		return wide{unit: 4}
	}
	switch id {
	case 33, 45, 46, 76, 83, binaryCollation: // binary comes here only for the labels of an ENUM or SET
		return nil
	case 35, 90:
		return wide{unit: 2}
	case 54, 55:
		return wide{unit: 2, pairs: true}
	case 56, 62:
		return wide{unit: 2, pairs: true, littleEndian: true}
	case 60, 61:
		return wide{unit: 4}
	}
	if set := multiByteOf(id); set != nil {
		return set
	}
	return singleByteOf(id)
}

func multiByteOf(id uint64) *multiByte {
	switch id {
	case 1, 84: // big5
		return newMultiByte(traditionalchinese.Big5, doubleByteSize)
	case 13, 88: // sjis
		return newMultiByte(japanese.ShiftJIS, shiftJISSize)
	case 95, 96: // cp932
		return newMultiByte(japanese.ShiftJIS, shiftJISSize)
	case 12, 91: // ujis
		return newMultiByte(japanese.EUCJP, eucJPSize)
	case 97, 98: // eucjpms
		return newMultiByte(japanese.EUCJP, eucJPSize)
	case 19, 85: // euckr
		return newMultiByte(korean.EUCKR, doubleByteSize)
	case 24, 86: // gb2312
		return newMultiByte(simplifiedchinese.GBK, doubleByteSize)
	case 28, 87: // gbk
		return newMultiByte(simplifiedchinese.GBK, doubleByteSize)
	case 248, 249, 250: // gb18030
		return newMultiByte(simplifiedchinese.GB18030, gb18030Size)
	}
	return nil
}

// singleByteOf returns a set that converts nothing for an id that it does not know.
func singleByteOf(id uint64) *singleByte {
	switch id {
	case 11, 65: // ascii
		return ascii()
	case 5, 8, 15, 31, 47, 48, 49, 94: // latin1
		return like(charmap.Windows1252)
	case 2, 9, 21, 27, 77: // latin2
		return like(charmap.ISO8859_2)
	case 30, 78: // latin5
		return like(charmap.ISO8859_9)
	case 20, 41, 42, 79: // latin7
		return like(charmap.ISO8859_13)
	case 25, 70: // greek
		return like(charmap.ISO8859_7)
	case 16, 71: // hebrew
		return like(charmap.ISO8859_8)
	case 18, 89: // tis620
		return like(charmap.Windows874)
	case 26, 34, 44, 66, 99: // cp1250
		return like(charmap.Windows1250)
	case 14, 23, 50, 51, 52: // cp1251
		return like(charmap.Windows1251)
	case 57, 67: // cp1256
		return like(charmap.Windows1256)
	case 29, 58, 59: // cp1257
		return like(charmap.Windows1257)
	case 4, 80: // cp850
		return like(charmap.CodePage850)
	case 40, 81: // cp852
		return like(charmap.CodePage852)
	case 36, 68: // cp866
		return like(charmap.CodePage866)
	case 7, 74: // koi8r
		return like(charmap.KOI8R)
	case 22, 75: // koi8u
		return like(charmap.KOI8U)
	case 39, 53: // macroman
		return like(charmap.Macintosh)
	}
	return unknown()
}
