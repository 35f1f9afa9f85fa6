//! The derive macro that the `keel` crate offers as `keel::Data`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{DataEnum, DeriveInput, Error, Fields, GenericArgument, Ident, PathArguments, Type};

/// Encodes a struct or an enum in the order that `#[derive(Ord)]` gives it. The name `keel` must be
/// in scope.
#[proc_macro_derive(Data)]
pub fn derive_data(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(syn::parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// The bodies of the trait's items.
struct Items {
    size: TokenStream,
    encode: TokenStream,
    decode: TokenStream,
    describe: TokenStream,
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let Items { size, encode, decode, describe } = match &input.data {
        syn::Data::Struct(data) => struct_items(&Record::new(quote!(Self), "", &data.fields)),
        syn::Data::Enum(data) => enum_items(data, &discriminant_type(&input)),
        syn::Data::Union(_) => {
            return Err(Error::new_spanned(&input.ident, "a union has no order to encode"));
        }
    };
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(syn::parse_quote!(keel::Data));
    }
    let (name, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables)]
        impl #parameters keel::Data for #name #arguments #bounds {
            const SIZE: ::core::option::Option<usize> = #size;

            #[inline]
            fn encode(&self, sink: &mut impl keel::Sink, last: bool) { #encode }

            #[inline]
            fn decode(source: &mut impl keel::Source, last: bool) -> Self { #decode }

            fn describe(schema: &mut keel::Schema) { #describe }
        }
    })
}

/// The `T` of a `Box<T>`, which a recursive type has, and which is encoded as a `T` of any size.
fn unboxed(field: &Type) -> Option<&Type> {
    let Type::Path(path) = field else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Box")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(Type::Path(inner)) if inner.path.is_ident("str") => None,
        GenericArgument::Type(Type::Slice(_)) => None,
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

/// A struct, or one variant of an enum.
struct Record {
    /// Binds the fields for `encode`.
    pattern: TokenStream,
    items: Items,
}

impl Record {
    fn new(path: TokenStream, prefix: &str, fields: &Fields) -> Self {
        let [mut bindings, mut sizes, mut encode, mut decode, mut describe] =
            std::array::from_fn(|_| TokenStream::new());
        for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            let binding = format_ident!("field_{index}");
            let last = if index + 1 == fields.len() { quote!(last) } else { quote!(false) };
            let boxed = unboxed(&field.ty);
            let kind = boxed.unwrap_or(&field.ty);
            let value = quote!(<#kind as keel::Data>::decode(source, #last));
            let (size, value) = match boxed {
                Some(_) => (quote!(None), quote!(::std::boxed::Box::new(#value))),
                None => (quote!(<#kind as keel::Data>::SIZE), value),
            };
            let label = format!("{prefix}{}", quote!(#member));
            bindings.extend(quote!(#member: #binding,));
            sizes.extend(quote!(#size,));
            encode.extend(quote!(<#kind as keel::Data>::encode(#binding, sink, #last);));
            decode.extend(quote!(#member: #value,));
            describe.extend(quote!(schema.field::<#kind>(#label);));
        }
        let size = quote!(keel::derived::total_size(&[#sizes]));
        let decode = quote!(#path { #decode });
        Self {
            pattern: quote!(#path { #bindings }),
            items: Items { size, encode, decode, describe },
        }
    }
}

fn struct_items(Record { pattern, items }: &Record) -> Items {
    let Items { size, encode, decode, describe } = items;
    Items {
        size: size.clone(),
        encode: quote!(let #pattern = self; #encode),
        decode: decode.clone(),
        describe: describe.clone(),
    }
}

fn discriminant_type(input: &DeriveInput) -> Ident {
    let is_integer = |name: &Ident| name.to_string().starts_with(['i', 'u']);
    (input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr")))
        .filter_map(|attribute| attribute.meta.require_list().ok())
        .flat_map(|list| list.tokens.clone())
        .find_map(|token| syn::parse2(token.into()).ok().filter(is_integer))
        .unwrap_or_else(|| format_ident!("isize"))
}

/// `Ord` goes by discriminants, which need not be in the order of the variants. So a variant's tag
/// is the number of smaller discriminants.
fn tags(data: &DataEnum, integer: &Ident) -> TokenStream {
    let (mut base, mut offset) = (quote!(0), 0);
    let discriminants = data.variants.iter().map(|variant| {
        if let Some((_, explicit)) = &variant.discriminant {
            (base, offset) = (quote!(#explicit), 0);
        }
        offset += 1;
        quote!({ let base: #integer = #base; base as i128 + #offset as i128 })
    });
    quote!(const { keel::derived::ranks([#(#discriminants),*]) })
}

/// If every variant has a fixed size, the shorter ones are padded, so that the enum has one too.
fn enum_items(data: &DataEnum, integer: &Ident) -> Items {
    let (tags, count) = (tags(data, integer), data.variants.len());
    let tag_size = count.max(2).next_power_of_two().ilog2().div_ceil(8) as usize;
    let [mut sizes, mut encodes, mut decodes, mut describes] =
        std::array::from_fn(|_| TokenStream::new());
    for (index, variant) in data.variants.iter().enumerate() {
        let (name, label) = (&variant.ident, variant.ident.to_string());
        let record = Record::new(quote!(Self::#name), &format!("{label}."), &variant.fields);
        let Record { pattern, items: Items { size, encode, decode, describe } } = record;
        let padding = quote!(const {
            keel::derived::padding(<Self as keel::Data>::SIZE, #tag_size, #size)
        });
        sizes.extend(quote!(#size,));
        encodes.extend(quote!(#pattern => {
            sink.put(tags[#index], #tag_size);
            #encode
            (0..#padding).for_each(|_| sink.put(0, 1));
        }));
        decodes.extend(quote!(if tag == tags[#index] {
            let value = #decode;
            (0..#padding).for_each(|_| _ = source.take(1));
            return value;
        }));
        describes.extend(quote!(schema.variant(#label, tags[#index]); #describe));
    }
    let tags = quote!(let tags: [u64; #count] = #tags;);
    let subject = if count == 0 { quote!(*self) } else { quote!(self) };
    Items {
        size: quote!(keel::derived::enum_size(#tag_size, &[#sizes])),
        encode: quote!(#tags match #subject { #encodes }),
        decode: quote! {
            #tags
            let tag = source.take(#tag_size);
            #decodes
            panic!("a stored {} has no variant {tag}", ::core::any::type_name::<Self>())
        },
        describe: quote!(#tags #describes),
    }
}
