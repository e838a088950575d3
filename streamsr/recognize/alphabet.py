"""The characters that our own reader knows, in the order of its outputs after the blank."""

import string

ACCENTED = "ÀÁÂÃÄÅÇÈÉÊÍÑÓÔÕÖØÚÜČĞİŞŠŽßàáâãäåçèéêëìíîïñòóôõöøùúûüčğşšž"
ALPHABET = " " + string.digits + string.ascii_letters + "!\"#$%&'()*+,-./:;<=>?@[]_°£€" + ACCENTED
