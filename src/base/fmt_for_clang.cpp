// clang mangles this name unlike the g++ that built Debian's fmt 9, so it needs a copy of its own.
#ifdef __clang__
#include <fmt/format.h>

#if FMT_VERSION < 100000
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);
#endif
#endif
