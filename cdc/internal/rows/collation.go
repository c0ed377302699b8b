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
		return newMultiByte(traditionalchinese.Big5, doubleByteSize, []codes{
			{0xa145, 0xa145}, {0xa14e, 0xa14e}, {0xa15a, 0xa15a}, {0xa1c2, 0xa1c3}, {0xa1c5, 0xa1c5},
			{0xa1e3, 0xa1e3}, {0xa1f2, 0xa1f3}, {0xa1fe, 0xa242}, {0xa244, 0xa244}, {0xa246, 0xa247},
			{0xa2cc, 0xa2cc}, {0xa2ce, 0xa2ce}, {0xa3c0, 0xa3e1}, {0xc6a1, 0xc8fe}, {0xf9dd, 0xf9fe},
		})
	case 13, 88: // sjis
		return newMultiByte(japanese.ShiftJIS, shiftJISSize, []codes{
			{0x815f, 0x8161}, {0x817c, 0x817c}, {0x8191, 0x8192}, {0x81ca, 0x81ca}, {0x8740, 0x879c},
			{0xed40, 0xfc4b},
		})
	case 95, 96: // cp932
		return newMultiByte(japanese.ShiftJIS, shiftJISSize, nil)
	case 12, 91: // ujis
		return newMultiByte(japanese.EUCJP, eucJPSize, []codes{
			{0xa1c0, 0xa1c2}, {0xa1dd, 0xa1dd}, {0xa1f1, 0xa1f2}, {0xa2cc, 0xa2cc}, {0xada1, 0xadfc},
			{0xf9a1, 0xfcfe}, {0x8fa2b7, 0x8fa2b7},
		})
	case 97, 98: // eucjpms
		return newMultiByte(japanese.EUCJP, eucJPSize, []codes{{0xf9a1, 0xfcfe}, {0x8fa2c3, 0x8fa2c3}})
	case 19, 85: // euckr
		return newMultiByte(korean.EUCKR, doubleByteSize, nil)
	case 24, 86: // gb2312
		return newMultiByte(simplifiedchinese.GBK, doubleByteSize, []codes{
			{0xa1a4, 0xa1a4}, {0xa1aa, 0xa1aa}, {0xa2a1, 0xa2aa}, {0xa2e3, 0xa2e3}, {0xa6e0, 0xa6f5},
			{0xa8bb, 0xa8c0},
		})
	case 28, 87: // gbk
		return newMultiByte(simplifiedchinese.GBK, doubleByteSize, []codes{
			{0xa2e3, 0xa2e3}, {0xa3a0, 0xa3a0}, {0xa8bf, 0xa8bf}, {0xa989, 0xa995}, {0xfe50, 0xfe9f},
		})
	case 248, 249, 250: // gb18030
		return newMultiByte(simplifiedchinese.GB18030, gb18030Size, []codes{{0xa3a0, 0xa3a0}, {0x8135f437, 0x8135f437}})
	}
	return nil
}

// singleByteOf returns a set that converts nothing for an id that it does not know.
func singleByteOf(id uint64) *singleByte {
	switch id {
	case 11, 65: // ascii
		return ascii()
	case 5, 8, 15, 31, 47, 48, 49, 94: // latin1
		return like(charmap.Windows1252).with(0x81, "\u0081").with(0x8d, "\u008d").with(0x8f, "\u008f\u0090").with(0x9d, "\u009d")
	case 9, 21, 27, 77: // latin2
		return like(charmap.ISO8859_2).withControls()
	case 2: // latin2_czech_cs has a table of its own
		return like(charmap.ISO8859_2).without(0x7f)
	case 30, 78: // latin5
		return like(charmap.ISO8859_9)
	case 20, 41, 42, 79: // latin7
		return like(charmap.ISO8859_13).withControls()
	case 25, 70: // greek
		return like(charmap.ISO8859_7).withControls().with(0xa1, "\u02bd\u02bc£??¦§¨©?")
	case 16, 71: // hebrew
		return like(charmap.ISO8859_8).withControls().with(0xaf, "\u203e")
	case 18, 89: // tis620
		return like(charmap.Windows874).withControls().without(0xa0)
	case 26, 34, 44, 66, 99: // cp1250
		return like(charmap.Windows1250)
	case 14, 23, 50, 51, 52: // cp1251
		return like(charmap.Windows1251)
	case 57, 67: // cp1256
		return like(charmap.Windows1256).without(0x8a, 0x8f, 0x98, 0x9a, 0x9f, 0xaa, 0xc0, 0xff)
	case 29, 58, 59: // cp1257
		return like(charmap.Windows1257)
	case 4, 80: // cp850
		return like(charmap.CodePage850)
	case 40, 81: // cp852
		return like(charmap.CodePage852)
	case 36, 68: // cp866
		return like(charmap.CodePage866).with(0xfc, "ⁿ²")
	case 7, 74: // koi8r
		return like(charmap.KOI8R)
	case 22, 75: // koi8u
		return like(charmap.KOI8U).with(0x95, "•").with(0xae, "╝").with(0xbe, "╬")
	case 39, 53: // macroman
		return like(charmap.Macintosh)
	case 38, 43: // macce
		return ascii().with(0x80, "ÄĀāÉĄÖÜáąČäčĆćéŹźĎíďĒēĖóėôöõúĚěü†°Ę£§•¶ß®©™ę¨≠ģĮįĪ≤≥īĶ∂∑łĻļĽľĹĺŅ"+
			"ņŃ¬√ńŇ∆«»…\u00a0ňŐÕőŌ–—“”‘’÷◊ōŔŕŘ‹›řŖŗŠ‚„šŚśÁŤťÍŽžŪÓÔūŮÚůŰűŲųÝýķŻŁżĢˇ")
	case 37, 73: // keybcs2
		return like(charmap.CodePage437).with(0x80, "ČüéďäĎŤčěĚĹÍľĺÄÁÉžŽôöÓůÚýÖÜŠĽÝŘťáíóúňŇŮÔšřŕŔ")
	case 3, 69: // dec8
		return like(charmap.ISO8859_1).with(0xa4, "?¥?§¤©ª«????°±²³?µ¶·?¹º»¼½?").
			with(0xd0, "?ÑÒÓÔÕÖŒØÙÚÛÜŸ?").with(0xf0, "?ñòóôõöœøùúûüÿ??")
	case 6, 72: // hp8
		return ascii().withControls().with(0xa0, "\u00a0ÀÂÈÊËÎÏ´ˋˆ¨˜ÙÛ₤¯Ýý°ÇçÑñ¡¿¤£¥§ƒ¢"+
			"âêôûáéóúàèòùäëöüÅîØÆåíøæÄìÖÜÉïßÔÁÃãÐðÍÌÓÒÕõŠšÚŸÿÞþ·µ¶¾—¼½ªº«■»±")
	case 10, 82: // swe7
		return ascii().with('@', "É").with('[', "ÄÖÅÜ_é").with('{', "äöåü?")
	case 32, 64: // armscii8
		return ascii().withControls().with(0xa0, "\u00a0❁§։)(»«—.՝,-՟…՜՛՞"+
			"ԱաԲբԳգԴդԵեԶզԷէԸըԹթԺժԻիԼլԽխԾծԿկՀհՁձՂղՃճՄմՅյՆնՇշՈոՉչՊպՋջՌռՍսՎվՏտՐրՑցՒւՓփՔքՕօՖֆ’'")
	case 92, 93: // geostd8
		return ascii().with(0x80, "€?‚?„…†‡?‰?‹?????‘’“”•–—???›????\u00a0¡¢£¤¥¦§¨©ª«¬\u00ad®¯°±²³´µ¶·¸¹º»¼½¾¿"+
			"აბგდევზჱთიკლმნჲოპჟრსტჳუფქღყშჩცძწჭხჴჯჰჵ").with(0xfd, "№")
	}
	return unknown()
}
