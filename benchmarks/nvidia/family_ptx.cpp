// Embeds the PTX that the build leaves in its working folder.
asm(".section .rodata\n"
    ".globl family_ptx\n"
    ".hidden family_ptx\n"
    "family_ptx: .incbin \"family.ptx\"\n"
    ".byte 0\n"
    ".text");
